"""SGD, Gibbs sampling, biases and factor products."""
