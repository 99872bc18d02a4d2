"""`export`: a data set of pictures and boxes that other programs train on."""
