"""Getting a functional graph of ATen operators from a module, through `torch.export`."""
