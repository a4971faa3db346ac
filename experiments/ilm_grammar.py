"""Pass a language down generations of grammar learners, and print what it becomes."""

from emjax.catalog.ilm_grammar import ILMGrammar
from emjax.support.command import run
from emjax.support.settings import specs_of

if __name__ == "__main__":
    run(__doc__, specs_of(ILMGrammar), lambda **given: ILMGrammar(**given).report())
