import { fixture } from "./kubectl.ts";
import { contract } from "./suite.ts";

contract(fixture);
