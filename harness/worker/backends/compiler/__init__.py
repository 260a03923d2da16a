"""What the backends behind `torch.compile` share."""
