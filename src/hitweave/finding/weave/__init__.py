"""The default finder: a network proposes, a Kalman filter verifies."""
