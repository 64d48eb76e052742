"""Result tables and conclusions, computed from predictions."""
