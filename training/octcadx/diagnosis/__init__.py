"""From class probabilities to a volume's verdict and the patient's result. Only this decides."""
