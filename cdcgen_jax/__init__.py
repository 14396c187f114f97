"""CDCGen: labelled synthetic images for a domain that has no labels."""
