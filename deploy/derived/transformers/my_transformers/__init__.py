class Tagged:
    def transform_record(self, line, options):
        return f"{options['tag']}|{line}"
