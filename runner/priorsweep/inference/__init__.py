"""From priors and likelihoods to posteriors and evidence. Derived once, for every family."""
