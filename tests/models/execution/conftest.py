from tests.backend.native.conftest import jobs_match_their_structs  # noqa: F401 (a fixture)
