"""The assignment under size bounds, as a minimum-cost flow. Internal."""
