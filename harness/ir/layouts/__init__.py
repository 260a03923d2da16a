"""The named ways in which a tensor can be oddly laid out: how to tell, make and remove each."""
