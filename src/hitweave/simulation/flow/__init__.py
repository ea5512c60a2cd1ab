"""The fast simulation of a detector with calorimeters, for particle flow."""
