"""From an SINR distribution to a grant: BLER table, selection, HARQ and outer loop."""
