"""Integrations with other libraries. Each subpackage requires the extra of the same name."""
