"""Private. One module per execution path, behind `base.Backend`."""
