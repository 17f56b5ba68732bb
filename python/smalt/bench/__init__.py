"""`smalt bench suite`: the library beside its peers, through PyTorch."""
