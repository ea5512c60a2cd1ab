"""The search led by hits, for drift chambers: each branch is offered the hits along its road."""
