"""Turn the network's output into a mask on the input's grid."""
