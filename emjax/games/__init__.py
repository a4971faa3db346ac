"""Games: they split the objects and deal rounds.

Every game has these, where `rows` are object numbers:

    split(key, data)     which objects are held out
    labels(data)         the meaning of every object, [objects, attributes]
    stimuli(data, rows)  what a speaker is given for each object
    inputs(stimuli)      the same, as floats for a network
"""
