"""Find the cases in a user's input, read them and check them."""
