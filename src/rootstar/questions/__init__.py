"""From a question in the words of the data, to interests and hypotheses in the parameters."""
