"""Labels, fitting and evaluation. Nothing at run time imports this."""
