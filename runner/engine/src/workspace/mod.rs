//! A project set up once, and fresh sandboxes that start from it.
