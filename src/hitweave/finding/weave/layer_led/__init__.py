"""The search led by layers, for dense silicon: seeds from learned windows, in several rounds."""
