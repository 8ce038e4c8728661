"""Made-up records, from Data Caterer task, plan and unified files."""
