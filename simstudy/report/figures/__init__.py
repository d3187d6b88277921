"""Figures of results. Marker, dash and shade tell things apart, so colour is never needed."""
