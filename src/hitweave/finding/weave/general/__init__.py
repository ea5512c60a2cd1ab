"""Weave for any detector: it needs the hits and the field, and neither layers nor training."""
