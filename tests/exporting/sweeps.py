"""The settings of the small sweeps that are exported."""

COLOURS = ("red", "</script><script>document.title='run'</script>", "=1+1", "blue")
SHAPES = ("box", "ball", "a" * 90, "cone")
TABLE = "colour,shape\n" + "".join(f"{a},{b}\n" for a in COLOURS for b in SHAPES)
TINY = {"arch": "linear", "width": 8, "vocab_size": 4, "message_length": 2, "learning_rate": 0.02}
CHOOSING = TINY | {"attention": "none", "candidates": 4, "seeds": 2, "steps": 60, "keep_every": 30}
CHOOSING |= {"link": "gumbel", "eval_every": 30}
NAMING = TINY | {"values": 3, "lengths": "variable", "link": "gumbel", "seeds": 1, "steps": 5}
