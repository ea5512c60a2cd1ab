"""The event display: what went wrong and why, one scene, and its two renderers."""
