"""Everyday incidents on real servers, each with a healthy twin."""
