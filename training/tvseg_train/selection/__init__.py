"""`tvseg-train select`: fitting the weights of `tvseg.selection.model` to labelled objects."""
