"""Pass a language down generations of grammar learners, and print what it becomes."""

from emjax.catalog.ilm_grammar import ILMGrammar
from emjax.command import run

if __name__ == "__main__":
    run(__doc__, ILMGrammar.specs(), lambda **given: ILMGrammar(**given).report())
