"""What a request would cost: plan it on the stack, and project the run that would follow."""
