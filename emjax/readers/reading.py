"""What a user can say about a file, where its content leaves a doubt."""

from dataclasses import dataclass

from emjax.settings import Settings, choice, setting


@dataclass(frozen=True, kw_only=True)
class Reading(Settings):
    message: str = setting(
        "",
        "The column or key of the message, or a comma list of columns with a symbol each. Columns "
        "that have no names count from 1. By default it is the one named message.",
    )
    meaning: str = setting(
        "",
        "The file's columns or keys that are the meaning, as a comma list. The rest are left out.",
    )
    ignore: str = setting(
        "", "The file's columns or keys that are not the meaning, as a comma list."
    )
    group_by: str = setting(
        "",
        "The columns that tell several languages in one file apart, as a comma list. Each "
        "language gets its own result.",
    )
    frequency: str = setting(
        "", "A column that says how often each row occurs. Only length_frequency uses it."
    )
    symbols: str = choice(
        ["", "words", "letters"],
        "Whether a message's symbols are its words, between spaces or commas, or its letters. By "
        "default they are words, with a warning if they may be letters.",
    )
    one_hot: str = choice(
        "auto yes no",
        "Whether the meaning is one-hot vectors joined end to end, each of which is one attribute. "
        "auto finds them in a list or an array, and only warns of them in separate columns.",
    )
    encoding: str = setting(
        "",
        "The encoding of the file's text, such as cp1251 or shift_jis. Unicode and Windows-1252 "
        "need none.",
    )
