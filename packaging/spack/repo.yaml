repo:
  namespace: gpuseat
