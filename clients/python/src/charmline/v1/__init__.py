"""Generated from the proto files. Do not edit."""
