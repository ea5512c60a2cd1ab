"""Other programs, run beside ours. Their modules need the `bench` extra."""
