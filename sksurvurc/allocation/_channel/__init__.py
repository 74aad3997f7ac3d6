"""The conditional distribution of the SINR of the slot to schedule, given the channel reports."""
