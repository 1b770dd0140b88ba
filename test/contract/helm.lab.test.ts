import { fixture } from "./helm.ts";
import { contract } from "./suite.ts";

contract(fixture);
