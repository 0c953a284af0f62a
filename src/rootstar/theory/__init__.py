"""The mathematics: r, q, r* and the adjusted likelihoods, as pure functions with their sources."""
