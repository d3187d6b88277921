"""Monte Carlo studies of multilevel latent class analysis."""
