"""Trees that go with Subfind's group catalogues: GADGET-4's, SubLink's and the TNG web API's."""
