"""The marginal posterior of one interest: modes, importance sampling, propriety and the tail formula."""
