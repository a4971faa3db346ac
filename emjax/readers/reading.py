"""What a user can say about a file, where its content leaves a doubt."""

from dataclasses import dataclass

from emjax.support.settings import Settings, choice, setting


@dataclass(frozen=True, kw_only=True)
class TableReading(Settings, section="Reading a table of yours"):
    """The flags of every command that reads a table. What was read stands for them in results."""

    meaning: str = setting(
        "",
        "The columns or keys that describe an object, as a comma list. The rest are left out. A "
        "column's number will do for its name, and * stands for any letters.",
        stored=False,
    )
    ignore: str = setting("", "The columns or keys to leave out, in the same form.", stored=False)
    header: str = choice(
        "auto yes no two short",
        "Whether the first row has the columns' names. With two, the second row is more of the "
        "header. With short, the header has no cell for a first column of row names, as in R.",
        stored=False,
    )
    decimal: str = choice(
        "auto comma point",
        "What a number has before its fraction. With point, a comma stands between two values.",
        stored=False,
    )
    odd_values: str = choice(
        "refuse keep",
        "Whether a blank, NA, a lone word among numbers, or a list, may be an attribute's value.",
        stored=False,
    )
    letter_case: str = choice(
        "auto keep fold",
        "Whether Red, red and red. are several values, or with fold one.",
        stored=False,
    )
    encoding: str = setting(
        "",
        "The encoding of the file's text, such as cp1250 or big5. Without it, emjax takes the "
        "likeliest of Unicode and five usual code pages, and says which.",
        stored=False,
    )


@dataclass(frozen=True, kw_only=True)
class Reading(TableReading):
    """The options for reading a table, with those that only a language needs."""

    message: str = setting(
        "",
        "The column or key of the message, or a comma list of columns with a symbol each. By "
        "default it is the one named message.",
    )
    group_by: str = setting(
        "",
        "The columns that tell several languages in one file apart, as a comma list. Each "
        "language gets its own result.",
    )
    frequency: str = setting(
        "",
        "A column that says how often each row occurs, such as the number of people who gave that "
        "name. Only length_frequency and the measures of efficiency use it.",
    )
    prior: str = setting(
        "",
        "For the measures of efficiency, a column of --beliefs or of FILE that says how often each "
        "meaning is needed. Without it, all are needed equally often.",
    )
    symbols: str = choice(
        "auto words letters parts",
        "What a message's symbols are: its words, between spaces or commas; its letters; or its "
        "parts, between hyphens, underscores and the like too.",
    )
    eos: str = setting(
        "",
        "A symbol that ends a message. It and what follows are dropped. With none, every symbol "
        "counts, even one that looks like padding.",
    )
    one_hot: str = choice(
        "auto yes no",
        "Whether the meaning is one-hot vectors joined end to end, each of which is one attribute.",
    )
