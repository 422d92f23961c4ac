{
  global: CreateEpFactories; ReleaseEpFactory;
  local: *;
};
