"""The default finder: a network proposes, and a combinatorial Kalman filter (CKF) verifies.

Scores are logs of likelihood ratios, of a track against unrelated hits, and a hit's gain is what it
adds to the score. An arc is a path across the field, in mm.
"""
