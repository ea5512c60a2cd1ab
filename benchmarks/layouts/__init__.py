"""Detectors drawn at random, with events, to test finding from the hits alone.

Only `__main__` imports hitweave, so that the generator and the scorer share no mistake with it.
Units are millimetres, GeV, nanoseconds and tesla. The field is uniform and along z.
"""
