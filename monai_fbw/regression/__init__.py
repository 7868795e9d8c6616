"""The sweep regressor at run time: its checkpoint, input frames and features."""
