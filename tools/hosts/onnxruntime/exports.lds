{
  global: CreateEpFactories; RegisterCustomOps; ReleaseEpFactory;
  local: *;
};
