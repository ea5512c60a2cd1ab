"""weave for layers of space points: seed from learned windows, follow, and resolve in passes."""
