"""The contract between the models and everything that infers from them."""
