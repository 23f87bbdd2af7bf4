"""The checks of `tfeks doctor`, and the AWS account that they ask."""
